// The tab for an index: search it, mark the hits, and see them move once the model is taught.
"use strict";

const FIRST_TOP = 60;
const MAX_TOP = 1000;

// Copies of a file are one hit here, as they share their marks.
const distinct = hits => [...new Map(hits.map(hit => [hit.id, hit])).values()];

class ArchiveTab {
  constructor(info, lessonsChanged) {
    this.info = info;
    this.lessonsChanged = lessonsChanged;
    this.gallery = new Gallery(byId("hits"));
    this.turn = 0;
    byId("query").placeholder = `Search ${counted(info.index.files, "file")}`;
    byId("search-form").addEventListener("submit", event => {
      event.preventDefault();
      const text = byId("query").value.trim();
      if (text === address.get("q")) this.load();
      else this.search(text);
      byId("search-form").lastElementChild.focus(); // A phone's keyboard would cover the hits.
    });
    byId("teach").addEventListener("click", () => {
      if (this.marking.isEnough && !byId("hits").inert) this.change(() => this.marking.teach());
    });
    byId("forget").addEventListener("click", () => this.change(() => this.marking.forget()));
    byId("download").addEventListener("click", () => this.download().catch(complain));
    byId("deeper").addEventListener("click", () =>
      address.set({top: Math.min(2 * this.top, MAX_TOP)}),
    );
    address.bind(byId("view"), "view");
    address.bind(byId("before"), "before");
    address.watch(["q", "view", "before", "top"], () => this.load());
    address.watch(["tab"], () => byId("archive").hidden || this.gallery.offer());
  }

  get top() {
    return clamp(parseInt(address.get("top")) || FIRST_TOP, 1, MAX_TOP);
  }

  search(text) {
    address.set({q: text, view: "", before: "", top: ""});
  }

  // The hits that still show may be another phrase's, so they take no marks.
  setBusy(isBusy) {
    byId("archive").ariaBusy = byId("hits").inert = isBusy;
  }

  async change(action) {
    this.setBusy(true);
    try {
      await action();
    } catch (error) {
      this.setBusy(false);
      return complain(error);
    }
    const hidesTheChange = address.get("before") || address.get("view") === "marked";
    if (hidesTheChange) address.set({before: "", view: ""});
    else this.load();
    scrollTo(0, 0);
    byId("teach").focus();
    this.lessonsChanged();
  }

  async download() {
    const file = await (await call("model")).blob();
    make("a", {href: URL.createObjectURL(file), download: "taught.pth"}).click();
  }

  // Every hit is wanted, however weak: the wrong ones teach too.
  async hits(taught) {
    const body = formOf([
      ["find", address.get("q")],
      ["threshold", 0],
      ["top", this.top],
      ["taught", taught],
    ]);
    return distinct((await (await call("search", {method: "POST", body})).json()).hits);
  }

  // Returns items: {key, line, interactions, moved}.
  async ranked(marking) {
    const compares = marking?.report && !address.get("before");
    const [hits, before] = await Promise.all([
      this.hits(!address.get("before")),
      compares && this.hits(false),
    ]);
    return hits.map((line, rank) => {
      const [best, ...others] = line.interactions;
      const earlier = compares && before.findIndex(other => other.id === line.id);
      return {
        key: best.key,
        line,
        interactions: [best, ...others.filter(one => one.score >= this.info.threshold)],
        moved: compares && (earlier < 0 ? Infinity : earlier - rank),
      };
    });
  }

  async marked({phrase, marks}) {
    const {hits} = await (await call(`marks/hits?${new URLSearchParams({phrase})}`)).json();
    return [...marks.keys()].flatMap(key => {
      const [id, subject, object] = key.split("_");
      const line = hits.find(hit => hit.id === id);
      return line ? [{key, line, interactions: [{key, subject, object, phrase}]}] : [];
    });
  }

  async load() {
    const turn = ++this.turn;
    const query = address.get("q");
    byId("query").value = query;
    this.setBusy(true);
    let marking = null;
    let items = [];
    let problem = "";
    try {
      await this.marking?.saving;
      if (query && !query.includes("|")) marking = await Marking.load(query);
      if (!query) await this.showStarts();
      else if (marking && address.get("view") === "marked") items = await this.marked(marking);
      else items = await this.ranked(marking);
    } catch (error) {
      problem = error.message;
    }
    if (turn === this.turn) this.show(problem ? null : marking, items, problem);
  }

  show(marking, all, problem) {
    const [query, view] = ["q", "view"].map(address.get);
    const items = all.filter(item => view !== "unmarked" || !marking?.marks.has(item.key));
    this.marking = marking;
    marking?.showPanel();
    this.setBusy(false);
    byId("starts").hidden = Boolean(query);
    byId("teaching").hidden = byId("about-lesson").hidden = !marking;
    byId("no-teaching").hidden = !query.includes("|") || Boolean(problem);
    byId("deeper").hidden = view === "marked" || all.length < this.top || this.top === MAX_TOP;
    const source = {items, keyOf: item => item.key, toCard: item => this.toCard(item)};
    const whyEmpty = {marked: "Nothing is marked yet.", unmarked: "All of these are marked."}[view];
    // After "Search for more", the reader stays where they were.
    const count = address.get("top") ? byId("hits").childElementCount : 0;
    this.gallery.show(source, problem || (query && (whyEmpty ?? "Nothing was found.")), count);
    this.gallery.empty.classList.toggle("failed", Boolean(problem));
  }

  toCard({key, line, interactions, moved}) {
    const image = `hits/${line.id}/image`;
    const urls = isCloseUp => ({
      url: `${image}?side=2560`,
      smallUrl: `${image}?side=${isCloseUp ? 1920 : 640}`,
    });
    const card = hitCard(line, interactions, urls);
    const marking = this.marking;
    const isVideo = line.time !== undefined;
    const convert = async () => {
      const clip = await call(`hits/${line.id}/clip`);
      return {url: URL.createObjectURL(await clip.blob()), time: clip.headers.get("Hit-Time")};
    };
    card.pairs.forEach((pair, n) => {
      if (n > 0 && marking)
        pair.actions = () => marking.buttons(interactions[n].key, {small: true});
    });
    card.badge =
      moved && (moved === Infinity ? "new" : `${moved > 0 ? "▲" : "▼"} ${Math.abs(moved)}`);
    card.keys = [marking && "Y and N mark it and go on", isVideo && VIDEO_KEY];
    card.actions = isLarge =>
      make(
        "div",
        {class: "actions"},
        marking?.buttons(key, {goesOn: isLarge}),
        isLarge && isVideo && videoButton(`hits/${line.id}/video`, line.time, convert),
      );
    return card;
  }

  async showStarts() {
    const {marks} = (await (await call("info")).json()).index;
    const chip = (text, note) =>
      make("button", {click: () => this.search(text)}, text, note && make("small", {}, note));
    const fresh = [...this.info.phrases, ...EXAMPLES.slice(0, -1)].filter(text => !(text in marks));
    byId("start-chips").replaceChildren(
      ...Object.entries(marks).map(([text, count]) => chip(text, counted(count, "mark"))),
      ...fresh.map(text => chip(text)),
    );
  }
}
