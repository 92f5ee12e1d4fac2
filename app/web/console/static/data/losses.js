// The losses that the training form offers: those that the service takes for the target.

/** `target()` gives its column's profile, if that is known. */
export function offerLosses(form, target) {
  const { "model.loss": select, task, where, weight } = form.elements;

  function update() {
    const column = target();
    const tasks = task.value ? [task.value] : tasksOf(column, Number(form.dataset.maxClasses));
    // The rows that are beyond a loss may be the ones that are left out.
    const ranges = column && !where.value && !weight.value ? rangesOf(column) : [];
    for (const loss of select.querySelectorAll("[data-task]")) {
      const isBeyond = loss.dataset.beyond.split(" ").some((range) => ranges.includes(range));
      loss.disabled = isBeyond || !tasks.includes(loss.dataset.task);
      if (loss.disabled && loss.selected) select.value = "";
    }
  }
  form.addEventListener("input", update);
  update();
}

function tasksOf(column, maxClasses) {
  if (!column || column.type === "boolean") return ["regression", "classification"];
  if (column.type !== "numeric") return ["classification"];
  const mayBeClasses = column.n_unique <= (column.whole ? maxClasses : 2);
  return mayBeClasses ? ["regression", "classification"] : ["regression"];
}

function rangesOf({ type, min, max }) {
  if (type === "boolean") return ["zero"];
  return [min < 0 && "negative", min <= 0 && "zero", max > 1 && "above-one"].filter(Boolean);
}
