// One picture on the whole screen, with the way to its neighbours. The address's `open` names it.
"use strict";

const KEY_STEP = 80; // Pixels that an arrow key moves a zoomed picture by.
const ARROWS = {ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1]};

class Viewer {
  constructor() {
    this.source = {items: []};
    this.position = -1;
    this.name = make("div", {class: "file"});
    this.counter = make("output");
    this.previous = toolButton("previous", "Previous", () => this.step(-1));
    this.next = toolButton("next", "Next", () => this.step(1));
    this.closer = toolButton("close", "Close", () => this.close());
    this.hider = toolButton("hide", "Hide the boxes", () => this.hideBoxes(!this.isBare));
    this.tools = make(
      "div",
      {class: "tools"},
      this.hider,
      toolButton("minus", "Zoom out", () => this.picture.zoomBy(1 / 2)),
      toolButton("plus", "Zoom in", () => this.picture.zoomBy(2)),
      toolButton("fit", "Show all of it", () => this.picture.look(1)),
    );
    this.stage = make("div", {class: "stage"}, this.tools);
    this.panel = make("aside");
    const bar = make("header", {}, this.name, this.previous, this.counter, this.next, this.closer);
    this.dialog = make(
      "dialog",
      {class: "viewer", "aria-label": "Enlarged image"},
      bar,
      this.stage,
      this.panel,
    );
    this.dialog.addEventListener("cancel", event => {
      event.preventDefault();
      this.close();
    });
    document.addEventListener("keydown", event => this.dialog.open && this.press(event));
    document.body.append(this.dialog);
    address.watch(["open"], () => this.follow());
  }

  // `source` is {items, keyOf, toCard}, and may have `left`, which gets the last position shown.
  offer(source) {
    this.source = source;
    this.follow();
  }

  open(item) {
    address.set({open: this.source.keyOf(item)});
  }

  close() {
    address.undo("open");
  }

  step(by) {
    const item = this.source.items[this.position + by];
    if (item) address.set({open: this.source.keyOf(item)}, {replace: true});
  }

  follow() {
    const {items, keyOf, toCard, left} = this.source;
    const key = address.get("open");
    const last = this.position;
    this.position = key ? items.findIndex(item => String(keyOf(item)) === key) : -1;
    if (this.position >= 0) return this.show(toCard(items[this.position]));
    if (!this.dialog.open) return;
    this.dialog.close();
    this.putOnStage();
    left?.(last);
  }

  show(card) {
    const count = this.source.items.length;
    this.picture = new Picture(card, {tagged: true});
    followGestures(this.picture, by => this.step(by));
    this.putOnStage(this.picture.element);
    this.hideBoxes(false);
    this.name.textContent = card.image.name;
    this.counter.value = `${commas(this.position + 1)} of ${commas(count)}`;
    // A button that is really disabled would lose the keyboard's focus.
    this.previous.ariaDisabled = this.position === 0;
    this.next.ariaDisabled = this.position === count - 1;
    const keys = [
      "← → step",
      "+ − 0 zoom",
      "H hides the boxes",
      ...(card.keys ?? []),
      "Esc closes",
    ];
    const parts = [
      card.heading && make("b", {}, card.heading),
      card.actions?.(true),
      this.picture.labels({rows: true, tools: true}),
      card.note && make("div", {class: "note"}, card.note),
      make("div", {class: "note whole-name"}, card.image.name),
      make("p", {class: "keys"}, `${keys.filter(Boolean).join(", ")}.`),
    ];
    this.panel.replaceChildren(...parts.filter(Boolean));
    if (!this.dialog.open) this.dialog.showModal();
    if (!this.dialog.contains(document.activeElement) || count === 1) this.closer.focus();
  }

  // Shows the picture, or something in its place, such as a video.
  putOnStage(element) {
    for (const shown of [...this.stage.children]) if (shown !== this.tools) shown.remove();
    if (element) this.stage.prepend(element);
    this.tools.hidden = element !== this.picture?.element;
  }

  hideBoxes(isBare) {
    this.isBare = this.hider.ariaPressed = isBare;
    this.picture.element.classList.toggle("bare", isBare);
  }

  press(event) {
    if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("video")) return;
    const arrow = ARROWS[event.key];
    const key = event.key.toLowerCase();
    const button = [...this.panel.querySelectorAll("[data-key]")].find(
      one => one.dataset.key === key,
    );
    if (arrow && this.picture.zoom > 1) this.picture.moveBy(arrow.map(sign => sign * KEY_STEP));
    else if (arrow?.[0]) this.step(-arrow[0]);
    else if (key === "+" || key === "=") this.picture.zoomBy(2);
    else if (key === "-") this.picture.zoomBy(1 / 2);
    else if (key === "0") this.picture.look(1);
    else if (key === "h") this.hideBoxes(!this.isBare);
    else if (button) button.click();
    else return;
    event.preventDefault();
  }
}

const viewer = new Viewer();
