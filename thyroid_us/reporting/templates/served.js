// The page under `thyroid-us review`, which saves each edit at once and shows what others change.
const sessions = new Map();
const POLL_MS = 2000;
let [reader, stamp] = [remembered("localStorage", "reader") ?? "", null];
const isUnsaved = (own) => !same(own.base, own.review);

async function ask(path, method = "GET", body = undefined) {
  const headers = { "Content-Type": "application/json" };
  const response = await fetch(`api/${content.id}/${path}`, { method, headers, body: body && JSON.stringify(body) }).catch(() => {
    throw new Error("the server does not answer");
  });
  const answer = await response.json().catch(() => ({}));
  if (response.ok) return answer;
  throw Object.assign(new Error(typeof answer.detail === "string" ? answer.detail : response.statusText), { conflict: response.status === 409 });
}

const backend = {
  overview: () => ask("studies"),

  async open(id) {
    await Promise.all([...sessions.values()].map((own) => own.saving));
    const { earlier, ...study } = await ask(`studies/${id}`);
    const own = sessions.get(id);
    if (own && isUnsaved(own)) return own;
    sessions.set(id, own && same(own.review, study.review) ? Object.assign(own, { study, earlier }) : { ...newSession(study), earlier });
    return sessions.get(id);
  },

  // One request at a time, each with the review that it replaces.
  save(own) {
    own.saving = Promise.resolve(own.saving).then(async () => {
      if (!isUnsaved(own) || own.fault?.conflict) return;
      const { base, review } = own;
      try {
        await ask(`studies/${own.study.id}/review`, "PUT", { base, review });
        Object.assign(own, { base: review, fault: null });
        own.study.version += 1; // not the server's, which may also count what this page has not shown
      } catch (fault) {
        own.fault = fault;
      }
    }).then(sayWhetherSaved);
    sayWhetherSaved();
  },

  unsaved: () => [...sessions.values()].some(isUnsaved),
  outline: (file, frame, hint) => ask(`files/${file.id}/frames/${frame.index}/outline`, "POST", hint),

  // Decoding a frame deep in a clip can take longer than outlining it.
  prepare(file, frame) {
    clearTimeout(backend.preparing);
    backend.preparing = setTimeout(() => ask(`files/${file.id}/frames/${frame.index}/decode`, "POST").catch(() => {}), 150);
  },

  signing() {
    const { study, result } = session;
    const name = html("input", { value: reader, required: "", maxlength: 64, "data-control": "reader", oninput: (event) => (reader = event.target.value) });
    const doubts = looksAt({ summary: { ...result.summary, biopsies: 0, grown: 0, labels: [] } });
    return html(
      "form",
      { onsubmit: (event) => (event.preventDefault(), sign(session)) },
      identity(),
      !study.identity && study.uid && warning("The source files are not at hand, so the patient's name cannot be shown."),
      doubts && warning(`Before you sign: ${doubts}.`),
      html("p", { class: "controls" }, html("label", {}, "Your name ", name), html("button", { disabled: result.summary.unmeasured > 0 }, "Sign")),
    );
  },
};

function sayWhetherSaved() {
  const failed = [...sessions.values()].find((own) => own.fault && isUnsaved(own));
  if (!failed) return say(backend.unsaved() ? "Saving…" : session?.undo.length || session?.redo.length ? "Saved." : "");
  const which = failed === session ? "" : ` (the study of ${failed.study.date ?? "unknown date"})`;
  const choices = [["Show their version", () => settle(failed, false)], ["Replace it with mine", () => settle(failed, true)]];
  say(`Not saved${which}: ${failed.fault.message}.`, ...(failed.fault.conflict ? choices : [["Try again", () => backend.save(failed)]]));
}

async function settle(own, mine) {
  const { review } = await ask(`studies/${own.study.id}`);
  Object.assign(own, { base: review, fault: null }, !mine && { review, undo: [...own.undo, own.review], redo: [] });
  backend.save(own);
  await route();
}

async function sign(own) {
  await own.saving;
  if (isUnsaved(own)) return sayWhetherSaved();
  if (own.signing) return;
  own.signing = true;
  say("Signing…");
  try {
    Object.assign(own.study, await ask(`studies/${own.study.id}/signature`, "PUT", { version: own.study.version, reader }));
    remembered("localStorage", "reader", reader);
    await route();
    say("Signed.");
  } catch (error) {
    if (error.conflict) await route();
    say(`Not signed: ${error.message}.`);
  } finally {
    own.signing = false;
  }
}

// Nothing is redrawn under a pointer that is down, or behind the calibration.
async function poll() {
  [...sessions.values()].filter((own) => own.fault && !own.fault.conflict).forEach(backend.save);
  const now = await ask("stamp");
  if (now.fault) say(`The folder's files are not up to date: ${now.fault}.`, ["Check again", sayWhetherSaved]);
  if (now.stamp === stamp || backend.unsaved() || byId("calibration").open || document.querySelector(".picture:active, .stage:active")) return;
  const studies = await backend.overview();
  if (backend.unsaved() || session?.signing) return; // a signature is stored before its files are, and its answer comes after
  stamp = now.stamp;
  const isBehind = session && studies.find((own) => own.id === session.study.id).version > session.study.version;
  if (session && studies.length > 1) history.replaceState(null, "", `#study=${session.study.id + 1}`);
  if (!isBehind) return drawOverview({ studies });
  await route();
  say("This study was changed elsewhere, and is shown as it is now.");
}

(function again() {
  setTimeout(() => poll().catch(() => {}).finally(again), POLL_MS);
})();
start();
