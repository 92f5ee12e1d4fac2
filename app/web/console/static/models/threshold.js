// The threshold that a model's page decides at. It does not change the stored model.

/** Fires `change` when it is set. */
export class Threshold extends EventTarget {
  constructor(model) {
    super();
    this.own = model.threshold ?? 0.5;
    this.value = this.own;
  }

  set(value) {
    this.value = value;
    this.dispatchEvent(new Event("change"));
  }

  /** What a request needs to decide at it. */
  options() {
    return this.value === this.own ? {} : { threshold: this.value };
  }
}
