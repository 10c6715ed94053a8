// The tab for photographs. An answer comes with its weak interactions, so the threshold moves here.
"use strict";

const MAX_ROWS = 100;
const BOLD_PER_SUBJECT = 2; // Of the interactions that were not asked for by a phrase.

const shellWord = text => `'${text.replaceAll("'", "'\\''")}'`;

// The browser's own copy shows at once. A format that it cannot read, the service converts.
async function displayable(file) {
  const load = async blob => {
    const image = make("img", {src: URL.createObjectURL(blob)});
    await image.decode();
    return {
      name: file.name,
      width: image.naturalWidth,
      height: image.naturalHeight,
      url: image.src,
    };
  };
  const convert = () => call("preview", {method: "POST", body: formOf([["image", file]])});
  return load(file).catch(async () => load(await (await convert()).blob()));
}

class DetectTab {
  constructor(info) {
    this.info = info;
    this.photos = [];
    this.photo = null;
    this.request = null;
    this.takeFiles();
    byId("phrase-form").addEventListener("submit", event => {
      event.preventDefault();
      this.addPhrase(byId("phrase").value.trim());
      byId("phrase").value = "";
    });
    byId("threshold").addEventListener("input", event =>
      address.set({threshold: event.target.value}, {glide: true}),
    );
    byId("usual").addEventListener("click", () => {
      address.set({threshold: ""});
      byId("threshold").focus();
    });
    if (!info.takes_any_phrase)
      byId("phrase").placeholder = info.phrases[0] ?? "a verb and a class of this model";
    address.watch(["find"], () => {
      this.showPhrases();
      this.ask();
    });
    address.watch(["threshold", "tab"], () => this.show());
  }

  // Null stands for the usual thresholds, which the service has applied.
  get threshold() {
    const number = parseFloat(address.get("threshold"));
    return Number.isNaN(number) ? null : clamp(number, 0.01, 1);
  }

  get isTaught() {
    return Boolean(this.info.index?.taught.length);
  }

  forgetAnswers() {
    for (const photo of this.photos) photo.answers.clear();
    this.showPhrases();
    this.ask();
  }

  takeFiles() {
    const input = byId("files");
    byId("drop").addEventListener("click", () => input.click());
    const takeChosen = () => {
      this.add([...input.files]);
      input.value = "";
    };
    input.addEventListener("change", takeChosen);
    takeChosen(); // A reload may have kept some.
    document.addEventListener("paste", event => this.add([...event.clipboardData.files]));
    for (const name of ["dragover", "dragleave", "drop"]) {
      document.addEventListener(name, event => {
        if (!event.dataTransfer.types.includes("Files")) return;
        event.preventDefault();
        document.body.classList.toggle("dragging", name === "dragover");
        if (name === "drop") this.add([...event.dataTransfer.files]);
      });
    }
  }

  async add(files) {
    let isFirst = true;
    for (const file of files) {
      try {
        this.photos.push({file, image: await displayable(file), answers: new Map()});
      } catch (error) {
        complain(error);
        continue;
      }
      if (isFirst) {
        address.set({tab: "", open: ""});
        this.choose(this.photos.at(-1));
      }
      isFirst = false;
      this.showStrip();
    }
  }

  choose(photo) {
    this.photo = photo;
    this.picture = new Picture({image: photo.image, pairs: []}, {tagged: true});
    byId("stage").replaceChildren(enlargingButton(this.picture, () => viewer.open(photo)));
    byId("stage").style.setProperty("--shape", photo.image.width / photo.image.height);
    byId("drop").hidden = true;
    byId("stage").hidden = byId("strip").hidden = false;
    this.ask();
  }

  addPhrase(text) {
    if (text) address.set({find: [...new Set([...address.getAll("find"), text])]});
  }

  // Only the photograph that shows is sent, once for each set of phrases.
  async ask() {
    const photo = this.photo;
    const phrases = address.getAll("find");
    this.request?.abort();
    this.request = this.error = null;
    if (!photo || photo.answers.has(JSON.stringify(phrases))) return this.show();
    const request = (this.request = new AbortController());
    this.show();
    try {
      const options = [
        ["weak", true],
        ["taught", this.isTaught],
        ...phrases.map(text => ["find", text]),
      ];
      const body = formOf([["image", photo.file], ...options]);
      const response = await call("detect", {method: "POST", body, signal: request.signal});
      const unjudged = Number(response.headers.get("Unjudged-Subjects"));
      photo.answers.set(JSON.stringify(phrases), {...(await response.json()), unjudged});
    } catch (error) {
      if (request === this.request) this.error = error;
    }
    if (request !== this.request) return;
    this.request = null;
    this.show();
  }

  // Returns the interactions that reach the threshold, and the others, best first.
  split(line) {
    if (this.threshold === null) return [line.interactions, line.weak];
    const all = [...line.interactions, ...line.weak].sort((a, b) => b.score - a.score);
    return [
      all.filter(one => one.score >= this.threshold),
      all.filter(one => one.score < this.threshold),
    ];
  }

  // Subjects are numbered from the left, and keep their number and colour at any threshold.
  toCard(line, kept) {
    const {instances, width, height} = line;
    const subjects = instances
      .map((_, n) => n)
      .filter(n => this.info.subjects.includes(instances[n].label))
      .sort((a, b) => instances[a].bbox[0] - instances[b].bbox[0]);
    const shown = kept.slice(0, MAX_ROWS);
    const bestFirst = [...new Set(shown.map(one => one.subject))];
    const pairs = bestFirst.flatMap(subject =>
      shown
        .filter(one => one.subject === subject)
        .map((one, rank) => {
          const number = subjects.indexOf(one.subject);
          return {
            ...pairOf(line, one, COLOURS[number % COLOURS.length]),
            group: `${plain(instances[one.subject].label)} ${number + 1}`,
            minor: !one.phrase && rank >= BOLD_PER_SUBJECT,
          };
        }),
    );
    const loose = subjects.filter(n => !bestFirst.includes(n)).map(n => ({box: instances[n].bbox}));
    return {image: {...this.photo.image, width, height}, pairs, loose};
  }

  describe(line, kept, dropped) {
    const {subjects} = this.info;
    if (!line.instances.some(one => subjects.includes(one.label))) {
      return `No ${subjects.map(plain).join(" or ")} was found in this photograph.`;
    }
    const best = Math.max(...dropped.map(one => one.score));
    return [
      kept.length ? `${counted(kept.length, "interaction")}.` : "Nothing reaches this score.",
      kept.length > MAX_ROWS && `The best ${MAX_ROWS} are shown.`,
      dropped.length && `${commas(dropped.length)} weaker, up to ${best.toFixed(2)}.`,
      line.unjudged && `${line.unjudged} of the subjects were not judged.`,
    ]
      .filter(Boolean)
      .join(" ");
  }

  show() {
    byId("threshold").value = this.threshold ?? this.info.threshold;
    byId("threshold-value").value =
      this.threshold?.toFixed(2) ?? `${this.info.threshold.toFixed(2)}; for a negation 0.50`;
    byId("usual").hidden = this.threshold === null;
    if (byId("detect").hidden) return;
    if (!this.photo) return viewer.offer({items: []});
    const line = this.photo.answers.get(JSON.stringify(address.getAll("find")));
    const [kept, dropped] = line ? this.split(line) : [];
    const card = line ? this.toCard(line, kept) : {image: this.photo.image, pairs: []};
    this.picture.update(card);
    byId("answers").replaceChildren(this.picture.labels({rows: true}));
    byId("stage").ariaBusy = Boolean(this.request);
    byId("status").textContent = line
      ? this.describe(line, kept, dropped)
      : (this.error?.message ?? "Looking…");
    byId("status").classList.toggle("failed", Boolean(this.error));
    byId("code").hidden = !line;
    byId("curl").textContent = this.curlCommand();
    viewer.offer({
      items: this.photos,
      keyOf: photo => this.photos.indexOf(photo) + 1,
      toCard: photo => {
        // The viewer has stepped to another photograph, which comes back here with its answer.
        if (photo !== this.photo)
          queueMicrotask(() => {
            this.choose(photo);
            this.showStrip();
          });
        return photo === this.photo ? card : {image: photo.image, pairs: []};
      },
      left: () => byId("stage").firstChild.focus(),
    });
  }

  showPhrases() {
    const typed = address.getAll("find");
    // The button goes, so the keyboard's place must not go with it.
    const keepingFocus = change => event => {
      change();
      if (!event.pointerType) byId("phrase").focus();
    };
    byId("phrases").replaceChildren(
      ...typed.map(text => {
        const click = keepingFocus(() =>
          address.set({find: typed.filter(other => other !== text)}),
        );
        return make("button", {click, "aria-label": `Remove ${text}`}, text, icon("close"));
      }),
    );
    byId("everything").hidden = typed.length > 0;
    const examples = this.info.takes_any_phrase && !typed.length ? EXAMPLES : [];
    const offered = [
      ...new Set([...(this.info.index?.taught ?? []), ...this.info.phrases, ...examples]),
    ].filter(text => !typed.includes(text));
    byId("suggestions").replaceChildren(
      ...offered.map(text =>
        make("button", {click: keepingFocus(() => this.addPhrase(text))}, icon("plus"), text),
      ),
    );
  }

  showStrip() {
    const strip = byId("strip");
    if (!strip.firstChild)
      strip.append(
        make("button", {click: () => byId("files").click()}, icon("plus"), "Photograph"),
      );
    for (const photo of this.photos.slice(strip.childElementCount - 1)) {
      const click = () => {
        this.choose(photo);
        this.showStrip();
      };
      strip.append(
        make(
          "button",
          {class: "thumbnail", click},
          make("img", {src: photo.image.url, alt: photo.file.name}),
        ),
      );
    }
    this.photos.forEach((photo, n) => {
      strip.children[n + 1].ariaCurrent = photo === this.photo;
    });
  }

  curlCommand() {
    const name = this.photo.file.name.replace(/["\\]/g, "\\$&");
    return [
      `curl ${new URL("detect", location.href)}`,
      sessionStorage.getItem("token") && '-H "Authorization: Bearer $MMHOI_TOKEN"',
      `-F ${shellWord(`image=@"${name}"`)}`,
      // With -F, curl would take a phrase that starts with @ or < for a file.
      ...address.getAll("find").map(text => `--form-string ${shellWord(`find=${text}`)}`),
      this.isTaught && "-F taught=true",
      this.threshold !== null && `-F threshold=${this.threshold}`,
    ]
      .filter(Boolean)
      .join(" \\\n  ");
  }
}
