// Starting the page: the token, if the service wants one, and then its tabs.
"use strict";

const EXAMPLES = ["wearing a helmet", "using a phone", "not wearing a hat", "sitting | standing"];
const TABS = ["detect", "archive"];

function showModel({model, index}) {
  const taught = index?.taught.length ? `, taught ${counted(index.taught.length, "phrase")}` : "";
  byId("model").textContent = `Model: ${model}${taught}`;
}

function openTabs(info) {
  const current = () => (info.index && address.get("tab") === "archive" ? "archive" : "detect");
  showModel(info);
  byId("archive-tab").hidden = !info.index;
  for (const tab of TABS) {
    byId(`${tab}-tab`).addEventListener("click", () =>
      address.set({tab: tab === "detect" ? "" : tab}),
    );
  }
  address.watch(["tab"], () => {
    for (const tab of TABS) {
      byId(tab).hidden = tab !== current();
      byId(`${tab}-tab`).ariaCurrent = tab === current();
    }
  });
  const detect = new DetectTab(info);
  const lessonsChanged = async () => {
    Object.assign(info, await (await call("info")).json());
    showModel(info);
    detect.forgetAnswers();
  };
  if (info.index) new ArchiveTab(info, () => lessonsChanged().catch(complain));
}

async function start() {
  try {
    const info = await (await call("info")).json();
    byId("login").hidden = byId("problem").hidden = true;
    openTabs(info);
  } catch (error) {
    if (error.status !== 401) return complain(error);
    byId("login").hidden = false;
    byId("token").focus();
    if (sessionStorage.getItem("token")) complain(new Error("That is not this service's token."));
  }
}

byId("login").addEventListener("submit", event => {
  event.preventDefault();
  // A header takes only ASCII.
  sessionStorage.setItem(
    "token",
    byId("token")
      .value.trim()
      .replace(/[^!-~]/g, "?"),
  );
  start();
});
start();
