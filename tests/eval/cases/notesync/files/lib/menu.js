"use strict";

/** The entries of the "Recent changes" menu. */
function recentChanges(history) {
  const steps = history.steps();
  if (steps.length === 0) return ["No changes yet"];
  return steps.map((step) => step.label);
}

module.exports = { recentChanges };
