// One phrase's marks, the buttons that give them, and the panel that teaches from them.
"use strict";

const LEAST_MARKS = 2; // On each side.
const MARKS = {
  right: {icon: "check", words: "Right", key: "y"},
  wrong: {icon: "close", words: "Wrong", key: "n"},
};

class Marking {
  static async load(phrase) {
    const {marks, report} = await (await call(`marks?${new URLSearchParams({phrase})}`)).json();
    return new Marking(phrase, marks, report);
  }

  constructor(phrase, marks, report) {
    this.phrase = phrase;
    this.marks = new Map(
      Object.entries(marks).map(([key, isRight]) => [key, isRight ? "right" : "wrong"]),
    );
    this.report = report;
    this.saving = Promise.resolve();
  }

  count(mark) {
    return [...this.marks.values()].filter(own => own === mark).length;
  }

  get isEnough() {
    return Math.min(this.count("right"), this.count("wrong")) >= LEAST_MARKS;
  }

  // A mark shows at once, and is taken back if the service does not store it. They go in order.
  set(key, mark) {
    const before = this.marks.get(key) ?? "none";
    this.note(key, mark);
    const body = formOf(Object.entries({phrase: this.phrase, key, mark}));
    this.saving = this.saving
      .then(() => call("marks", {method: "POST", body, keepalive: true}))
      .catch(error => {
        this.note(key, before);
        complain(error);
      });
  }

  note(key, mark) {
    if (mark === "none") this.marks.delete(key);
    else this.marks.set(key, mark);
    for (const button of document.querySelectorAll(`[data-hit="${key}"]`)) {
      button.ariaPressed = button.dataset.mark === mark;
    }
    this.showPanel();
  }

  // A second press takes a mark away. With `goesOn` it does not: those step to the next hit.
  buttons(key, {small = false, goesOn = false} = {}) {
    const press = mark => {
      this.set(key, !goesOn && this.marks.get(key) === mark ? "none" : mark);
      if (goesOn) viewer.step(1);
    };
    return make(
      "div",
      {class: "marks"},
      ...Object.entries(MARKS).map(([mark, look]) => {
        const attributes = {
          class: small ? "tool" : "",
          "aria-label": look.words,
          "aria-pressed": this.marks.get(key) === mark,
          "data-hit": key,
          "data-mark": mark,
          ...(goesOn && {"data-key": look.key}),
          click: () => press(mark),
        };
        return make("button", attributes, icon(look.icon), !small && look.words);
      }),
    );
  }

  async teach() {
    await this.saving;
    this.report = await (
      await call("lessons", {method: "POST", body: formOf([["phrase", this.phrase]])})
    ).json();
  }

  async forget() {
    await call(`lessons?${new URLSearchParams({phrase: this.phrase})}`, {method: "DELETE"});
    this.report = null;
  }

  showPanel() {
    const [right, wrong] = [this.count("right"), this.count("wrong")];
    byId("tally").replaceChildren(
      make("b", {class: "right"}, `${commas(right)} right`),
      make("b", {class: "wrong"}, `${commas(wrong)} wrong`),
    );
    byId("teach").ariaDisabled = !this.isEnough;
    byId("teach").textContent = this.report ? "Teach again" : "Teach";
    byId("lesson").hidden = !this.report;
    byId("advice").textContent = this.report
      ? this.verdict()
      : this.isEnough
        ? "It can learn from these. Ten of each are better."
        : `Mark ${LEAST_MARKS} right and ${LEAST_MARKS} wrong hits or more, and it can learn from them.`;
  }

  verdict() {
    const {examples, counter_examples, untaught_auc, auc, is_fitted, doubtful} = this.report;
    const from = `${examples} right and ${counter_examples} wrong`;
    const verdict = is_fitted
      ? `Taught from ${from}. A right hit now outranks a wrong one in ${Math.round(auc)}% of cases; before, ` +
        `${Math.round(untaught_auc)}%. Each was judged by a fit that had not seen it.`
      : `${from} did not better the order, so only the threshold was set. Mark more, above all where it errs.`;
    return (
      verdict + (doubtful.length ? ` Check the marks on ${doubtful.slice(0, 3).join(", ")}.` : "")
    );
  }
}
