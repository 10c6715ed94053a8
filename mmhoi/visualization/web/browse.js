// The page of `mmhoi browse`: scenes, filtered by verb, object and file name.
"use strict";

const FILTERS = ["verb", "object", "file", "idle"];
const NO_OBJECT = "(no object)";
const data = pageData();
const gallery = new Gallery(byId("gallery"));

const scenes = data.scenes.map(([image, boxes, labels, links, note], position) => ({
  key: position + 1,
  image: toImage(image),
  boxes,
  names: labels.map(label => data.objects[label]),
  links: links.map(([subject, object, verb, isIgnored]) => ({
    subject,
    object,
    isIgnored,
    verb: data.verbs[verb],
    objectName: object < 0 ? NO_OBJECT : data.objects[labels[object]],
  })),
  note,
}));

const fitsVerb = link => ["", link.verb].includes(address.get("verb"));
const fitsObject = link => ["", link.objectName].includes(address.get("object"));
const fits = link => fitsVerb(link) && fitsObject(link);

// The verbs of one pair share a label.
function toCard({image, boxes, names, links, note}) {
  const subjects = [...new Set(links.map(link => link.subject))];
  const groups = new Map();
  for (const link of links) {
    const faint = Boolean(link.isIgnored) || !fits(link);
    const key = [link.subject, link.object, link.isIgnored, faint].join();
    if (!groups.has(key)) groups.set(key, {link, faint, verbs: new Set()});
    groups.get(key).verbs.add(link.verb);
  }
  const pairs = [...groups.values()].map(({link, faint, verbs}) => {
    const tag = plain([...verbs].join(", ") + (link.object < 0 ? "" : ` ${link.objectName}`));
    return {
      subject: boxes[link.subject],
      object: boxes[link.object],
      colour: COLOURS[subjects.indexOf(link.subject) % COLOURS.length],
      faint,
      tag,
      text: `${plain(names[link.subject])}: ${tag}${link.isIgnored ? " (set aside)" : ""}`,
    };
  });
  const used = new Set(links.flatMap(link => [link.subject, link.object]));
  const loose = boxes.map((box, n) => ({box, tag: plain(names[n])})).filter((_, n) => !used.has(n));
  return {image, note, loose, pairs: pairs.sort((a, b) => a.faint - b.faint)};
}

function showScenes() {
  const part = address.get("file").trim().toLowerCase();
  const named = scenes.filter(scene => scene.image.name.toLowerCase().includes(part));
  const links = named.flatMap(scene => scene.links);
  const [verb, object, idle] = ["verb", "object", "idle"].map(address.get);
  // Each list counts the interactions that fit the other's choice.
  fillSelect(byId("verb"), countedRows(links.filter(fitsObject).map(link => link.verb)), verb);
  fillSelect(
    byId("object"),
    countedRows(links.filter(fitsVerb).map(link => link.objectName)),
    object,
  );
  byId("verb").disabled = byId("object").disabled = Boolean(idle);
  const items = named.filter(scene =>
    idle ? !scene.links.length : !(verb || object) || scene.links.some(fits),
  );
  byId("count").value = `${commas(items.length)} of ${counted(scenes.length, "image")}`;
  gallery.show({items, toCard, keyOf: scene => scene.key}, "No image fits these filters.");
  scrollTo(0, 0);
}

for (const key of FILTERS) address.bind(byId(key), key);
address.watch(FILTERS, showScenes);
