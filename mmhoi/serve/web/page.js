// Starting the page: the token, if the service wants one, and then its tabs.
"use strict";

async function start() {
  let info;
  try {
    info = await (await call("info")).json();
  } catch (error) {
    const wasTried = sessionStorage.getItem("token");
    byId("login").hidden = error.status !== 401;
    byId("token").focus();
    if (error.status !== 401) complain(error);
    else if (wasTried) complain(new Error("That is not this service's token."));
    return;
  }
  byId("login").hidden = byId("problem").hidden = true;
  byId("model").textContent = `Model: ${info.model}`;
  byId("detect").hidden = false;
  byId("detect-tab").ariaCurrent = true;
  new DetectTab(info);
}

byId("login").addEventListener("submit", event => {
  event.preventDefault();
  sessionStorage.setItem("token", byId("token").value.trim().replace(/[^!-~]/g, "?"));
  start();
});
start();
