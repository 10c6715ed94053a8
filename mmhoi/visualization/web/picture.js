// An image with pairs drawn on it, and the list of their labels.
//
// A card needs only the first two of these:
//   image         {name, width, height, url, smallUrl}; boxes are in pixels of that size
//   pairs         [{subject, object, colour, tag, text, score, detail, group, faint, minor, actions}]
//                 `tag` is written on the image, and the rest in the list. A `minor` pair is faint
//                 only on the image.
//   loose         [{box, tag}], the boxes that are in no pair
//   heading, note, badge, keys    words around the picture
//   actions       makes its buttons, and is told whether they are for the viewer
//   listedOnCard  how many of the pairs a gallery lists
//   closeUp       the box that a gallery shows, in place of the whole image
"use strict";

const MAX_SCALE = 40; // Screen pixels for one of the image's.

function lazyImage(src, alt) {
  const load = event => event.target.classList.add("loaded");
  return make("img", {loading: "lazy", src, alt, load, error: event => event.target.remove()});
}

class Picture {
  // `tagged` writes every tag, and not only that of the pair which is singled out.
  constructor(card, {tagged = false} = {}) {
    const {name, width, height, url, smallUrl} = card.image;
    this.card = card;
    this.tagged = tagged;
    this.zoom = 1;
    this.centre = [width / 2, height / 2];
    this.chosen = null;
    this.pointed = null;
    this.buttons = new Map();
    const src = tagged ? url : (smallUrl ?? url);
    // The small copy is at hand, and stands in until the large one has come.
    const sources = new Set([smallUrl ?? url, src].filter(Boolean));
    this.pixels = make("div", {class: "pixels"}, ...[...sources].map(one => lazyImage(one, name)));
    this.overlay = make("svg", {class: "overlay"});
    this.element = make("div", {class: "picture"}, this.pixels, this.overlay);
    this.size = [0, 0];
    new ResizeObserver(([{contentRect}]) => {
      this.size = [contentRect.width, contentRect.height];
      if (!this.scale) return;
      if (card.closeUp && !tagged) this.zoomTo(card.closeUp);
      else this.look(this.zoom);
    }).observe(this.element);
  }

  // The screen's pixels for one of the image's, when all of it shows.
  get fit() {
    return Math.min(this.size[0] / this.card.image.width, this.size[1] / this.card.image.height);
  }

  get scale() {
    return this.fit * this.zoom;
  }

  // Shows other pairs on the same image.
  update(card) {
    Object.assign(this, {card, chosen: null, pointed: null});
    this.draw();
  }

  // Keeps the image within the frame.
  look(zoom, centre = this.centre) {
    this.zoom = clamp(zoom, 1, Math.max(MAX_SCALE / this.fit, 1));
    this.centre = [this.card.image.width, this.card.image.height].map((side, axis) => {
      const half = Math.min(this.size[axis] / this.scale, side) / 2;
      return clamp(centre[axis], half, side - half);
    });
    this.draw();
  }

  // `point` stays where it is. It is in the screen's pixels, from the middle of the frame.
  zoomBy(factor, point = [0, 0]) {
    const zoom = clamp(this.zoom * factor, 1, Math.max(MAX_SCALE / this.fit, 1));
    const shift = (1 - this.zoom / zoom) / this.scale;
    this.look(
      zoom,
      this.centre.map((value, axis) => value + point[axis] * shift),
    );
  }

  moveBy(step) {
    this.look(
      this.zoom,
      this.centre.map((value, axis) => value - step[axis] / this.scale),
    );
  }

  zoomTo(box) {
    const margin = sizeOf(box) / 4 + 12;
    const [x1, y1, x2, y2] = grown(box, margin);
    this.look(
      Math.min(this.size[0] / (x2 - x1), this.size[1] / (y2 - y1)) / this.fit,
      centreOf(box),
    );
  }

  // Singles out a pair, or if it is singled out shows all again.
  choose(pair) {
    this.chosen = this.chosen === pair ? null : pair;
    this.pointed = null;
    for (const [own, button] of this.buttons) button.ariaPressed = own === this.chosen;
    this.draw();
  }

  toScreen(box) {
    return box?.map((value, n) => (value - this.centre[n % 2]) * this.scale + this.size[n % 2] / 2);
  }

  draw() {
    if (!this.scale) return;
    const {image, pairs, loose = []} = this.card;
    const [x1, y1, x2, y2] = this.toScreen([0, 0, image.width, image.height]);
    this.pixels.style.cssText = `left: ${x1}px; top: ${y1}px; width: ${x2 - x1}px; height: ${y2 - y1}px`;
    const single = this.pointed ?? this.chosen;
    const drawn = pairs.filter(pair => pair.subject);
    const objects = drawn.filter(pair => pair.object).map(pair => this.toScreen(pair.object));
    const makeTag = tagMaker(...this.size, objects);
    const gapFor = gapMaker();
    const shapes = [];
    const tags = [];
    for (const pair of drawn) {
      const [subject, object] = [pair.subject, pair.object].map(
        box =>
          box &&
          offTheEdges(grown(this.toScreen(box), single ? 0 : gapFor(box, pair.colour)), this.size),
      );
      const style = `--colour: ${pair.colour}`;
      const state = single
        ? pair === single
          ? ""
          : "dimmed"
        : pair.faint || pair.minor
          ? "faint"
          : "";
      shapes.push(make("g", {class: `pair ${state}`, style}, ...pairShapes(subject, object)));
      if (state || !(this.tagged || single)) continue;
      const isAtObject = object && sizeOf(object) < sizeOf(subject);
      const tag = makeTag(pair.tag, isAtObject ? roomOf(object) : subject, isAtObject);
      tags.push(make("g", {style, click: event => this.chooseByTag(event, pair)}, tag));
    }
    for (const {box, tag} of single ? [] : loose) {
      const own = this.toScreen(box);
      const words = this.tagged && tag && makeTag(tag, own, false);
      shapes.push(
        make("g", {class: "loose", style: "--colour: white"}, ...boxShapes(own, ""), words),
      );
    }
    this.overlay.replaceChildren(...shapes.reverse(), ...tags);
  }

  chooseByTag(event, pair) {
    event.stopPropagation();
    this.choose(pair);
  }

  // Returns the list of labels. `rows` gives each a line, and `tools` its buttons.
  labels({rows = false, tools = false, count = undefined} = {}) {
    const list = make("ul", {class: rows ? "labels rows" : "labels"});
    this.buttons.clear();
    this.card.pairs.slice(0, count).forEach((pair, n, pairs) => {
      if (pair.group && pair.group !== pairs[n - 1]?.group) {
        list.append(make("li", {class: "group"}, pair.group));
      }
      const box = pair.object ?? pair.subject;
      const closer =
        tools && box && toolButton("zoom", `Look closer at ${pair.text}`, () => this.zoomTo(box));
      const attributes = {class: pair.faint ? "faint" : "", style: `--colour: ${pair.colour}`};
      list.append(make("li", attributes, this.label(pair), tools && pair.actions?.(), closer));
    });
    return list;
  }

  label(pair) {
    const point = (event, pointed) => {
      if (event.pointerType !== "mouse") return;
      this.pointed = pointed;
      this.draw();
    };
    const attributes = {
      class: "label",
      type: "button",
      "aria-pressed": false,
      click: () => this.choose(pair),
      pointerenter: event => point(event, pair),
      pointerleave: event => point(event, null),
    };
    const button = make(
      "button",
      attributes,
      make("span", {}, pair.text, pair.detail && make("small", {}, pair.detail)),
      pair.score && make("data", {}, pair.score),
    );
    this.buttons.set(pair, button);
    return button;
  }
}
