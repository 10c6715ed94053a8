// Calling the service. Paths are relative, so that a proxy may put it under any prefix.
"use strict";

const BUSY_TRIES = 30;

class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

// Returns the response, or throws a `Refusal` with the service's own sentence.
async function call(path, options = {}, tries = BUSY_TRIES) {
  const token = sessionStorage.getItem("token");
  const headers = {...options.headers, ...(token && {Authorization: `Bearer ${token}`})};
  const response = await fetch(path, {...options, headers}).catch(error => {
    throw error.name === "AbortError"
      ? error
      : new Refusal("The service does not answer. Is it still running?");
  });
  if (response.ok) return response;
  if (response.status === 503 && tries > 1) {
    await new Promise(resume =>
      setTimeout(resume, 1000 * (Number(response.headers.get("Retry-After")) || 1)),
    );
    return call(path, options, tries - 1);
  }
  const {detail} = await response
    .json()
    .catch(() => ({detail: `${response.status} ${response.statusText}`}));
  throw new Refusal(detail, response.status);
}

function formOf(fields) {
  const form = new FormData();
  for (const [name, value] of fields) form.append(name, value);
  return form;
}

// Shows a problem for a while, over the viewer too.
function complain(error) {
  const problem = byId("problem");
  (viewer.dialog.open ? viewer.dialog : document.body).append(problem);
  problem.textContent = error.message;
  problem.hidden = false;
  clearTimeout(complain.timer);
  complain.timer = setTimeout(() => {
    problem.hidden = true;
  }, 8000);
}
