// A grid of cards. Only those that are scrolled to are made, so a list may be long.
"use strict";

const CARDS_AT_ONCE = 24;

function enlargingButton(picture, click) {
  const attributes = {
    class: "enlarge",
    type: "button",
    "aria-label": `Enlarge ${picture.card.image.name}`,
    click,
  };
  return make("button", attributes, picture.element);
}

class Gallery {
  constructor(grid) {
    this.grid = grid;
    this.source = {items: []};
    this.more = make(
      "button",
      {class: "more", hidden: "", click: () => this.extend()},
      "Show more",
    );
    this.empty = make("p", {class: "empty", hidden: ""});
    grid.after(this.empty, this.more);
    new IntersectionObserver(([entry]) => entry.isIntersecting && this.extend(), {
      rootMargin: "600px",
    }).observe(this.more);
  }

  // `source` is that of `Viewer.offer`, and `whyEmpty` is shown if it has no items.
  // `count` more cards than usual are made at once.
  show(source, whyEmpty, count = 0) {
    this.source = source;
    this.empty.textContent = whyEmpty;
    this.empty.hidden = source.items.length > 0;
    this.grid.replaceChildren();
    this.extend(count + CARDS_AT_ONCE);
    if (!this.grid.closest("[hidden]")) this.offer();
  }

  offer() {
    viewer.offer({...this.source, left: position => this.focus(position)});
  }

  extend(count = CARDS_AT_ONCE) {
    const shown = this.grid.childElementCount;
    this.grid.append(...this.source.items.slice(shown, shown + count).map(item => this.card(item)));
    this.more.hidden = this.grid.childElementCount >= this.source.items.length;
  }

  // Goes on from the card that the viewer showed last, unless that is far beyond those made.
  focus(position) {
    const lacking = position + 1 - this.grid.childElementCount;
    if (lacking > 0 && lacking < 10 * CARDS_AT_ONCE) this.extend(lacking);
    // Going back in the history restores the scrolling, and that must come first.
    setTimeout(() => this.grid.children[position]?.firstChild.focus());
  }

  card(item) {
    const card = this.source.toCard(item);
    const picture = new Picture(card);
    const caption = make(
      "figcaption",
      {},
      card.heading && make("b", {}, card.heading),
      picture.labels({count: card.listedOnCard}),
      card.note && make("div", {class: "note"}, card.note),
      make("div", {class: "file"}, card.image.name),
      card.actions?.(false),
    );
    return make(
      "figure",
      {class: "card"},
      enlargingButton(picture, () => viewer.open(item)),
      caption,
      card.badge && make("span", {class: "corner"}, card.badge),
    );
  }
}

// A page's data holds an image as the fields of `PageImage`.
const toImage = ([name, width, height, url]) => ({name, width, height, url});
