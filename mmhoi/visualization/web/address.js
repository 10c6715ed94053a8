// A page's state lies after the # of its address. Controls only change the address, and the page
// only follows it, so a reload, a shared link and Back all show the same.
"use strict";

const WRITES_A_SECOND = 8; // Browsers refuse many more.
const valuesInAddress = () => new URLSearchParams(location.hash.slice(1));

const address = {
  watchers: [],
  values: valuesInAddress(),
  gliding: null, // The key that the last change glided on.
  writes: 0, // In the last second.

  get: key => address.values.get(key) ?? "",
  getAll: key => address.values.getAll(key),

  // An empty value drops its key. Back undoes a change, or with `glide` a run of changes to one
  // key, such as the letters of a word.
  set(changes, {glide = false, replace = false} = {}) {
    const goesOn = glide && this.gliding === Object.keys(changes)[0];
    if (!goesOn) this.write(); // In case the last step's end is not written yet.
    const before = String(this.values);
    for (const [key, value] of Object.entries(changes)) {
      this.values.delete(key);
      for (const one of [value].flat()) if (one !== "") this.values.append(key, one);
    }
    if (String(this.values) === before) return;
    this.gliding = glide ? Object.keys(changes)[0] : null;
    if (!goesOn && !replace) history.pushState({before}, "", `#${this.values}`);
    else if (this.writes < WRITES_A_SECOND) this.write();
    this.tell();
  },

  // Drops a key. If the last step only added it, that step is undone, so Back does not add it again.
  undo(key) {
    const without = new URLSearchParams(this.values);
    without.delete(key);
    if (history.state?.before === String(without)) history.back();
    else this.set({[key]: ""}, {replace: true});
  },

  // Calls `show` now, and whenever one of these keys has changed.
  watch(keys, show) {
    this.watchers.push({keys, show, seen: null});
    this.tell();
  },

  // Ties a field to a key, in both directions.
  bind(control, key) {
    const field = control.type === "checkbox" ? "checked" : "value";
    const glide = control.type === "search";
    control.addEventListener(glide ? "input" : "change", () => {
      this.set({[key]: control[field] || ""}, {glide});
    });
    this.watch([key], () => {
      if (control[field] !== this.get(key)) control[field] = this.get(key);
    });
  },

  write() {
    if (String(this.values) === String(valuesInAddress())) return;
    history.replaceState(history.state, "", `#${this.values}`);
    this.writes += 1;
    setTimeout(() => {
      this.writes -= 1;
      this.write();
    }, 1000);
  },

  tell() {
    for (const watcher of this.watchers) {
      const now = JSON.stringify(watcher.keys.map(this.getAll));
      if (now === watcher.seen) continue;
      watcher.seen = now;
      watcher.show();
    }
  },
};

addEventListener("popstate", () => {
  address.gliding = null;
  address.values = valuesInAddress();
  address.tell();
});
