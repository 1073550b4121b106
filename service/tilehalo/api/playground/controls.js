// The form, as settings.

const TYPING_S = 0.4; // a key is tried once it has stood for this long

export class Controls {
  #fields;
  #typed = { key: "", timeS: -Infinity };
  #settledKey;

  constructor(form) {
    this.#fields = form.elements;
    this.#typed.key = this.#settledKey = this.key;
    form.addEventListener("submit", (event) => event.preventDefault());
  }

  get viewer() {
    return this.#fields.viewer.value;
  }

  get key() {
    return this.#fields.key.value.trim();
  }

  choose(viewer) {
    const choice = [...this.#fields.viewer].find(({ value }) => value === viewer);
    Object.assign(choice, { disabled: false, checked: true });
  }

  read(nowS) {
    const fields = this.#fields;
    if (this.key !== this.#typed.key) this.#typed = { key: this.key, timeS: nowS };
    if (nowS - this.#typed.timeS >= TYPING_S) this.#settledKey = this.key;
    const [columns, rows] = fields.grid.value.split("x").map(Number);
    return {
      viewer: this.viewer,
      fetching: fields.fetching.value,
      mbits: fields.bandwidth.valueAsNumber,
      bufferS: fields.buffer.valueAsNumber,
      coverage: fields.coverage.valueAsNumber,
      grid: { columns, rows },
      fault: fields.fault.value,
      key: this.#settledKey,
    };
  }
}
