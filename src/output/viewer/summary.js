// How far to trust the profile, and the facts of its recording.
import { byId, definitions, element, fill } from "./dom.js";
import { profile } from "./profile.js";
import { navigate } from "./state.js";
import { remembered } from "./util.js";

export function showHeader() {
  document.title = `${profile.title} – cprof`;
  byId("title").textContent = byId("title").title = profile.title;
  byId("facts").textContent = profile.subtitle;
  const badge = byId("trust");
  badge.hidden = !profile.verdict;
  badge.textContent = profile.verdict;
  badge.classList.add(profile.doubtful ? "warning" : "good");
  badge.addEventListener("click", () => navigate({ view: "summary" }));
}

function section({ title, rows }) {
  return [element("h3", null, title), definitions(rows)];
}

function finding({ text, remedy }) {
  return element("li", null, text, remedy && element("div.muted", null, remedy));
}

export const renderSummary = remembered(() => {
  const [trust, ...others] = profile.summary;
  fill(byId("summary-view"), section(trust),
    profile.findings.length > 0 && [
      element("h3", null, "What is missing, and what to do about it"),
      element("ul", null, profile.findings.map(finding)),
    ],
    others.map(section));
});
