// Loads something again and again, while the tab is visible.

// A slow answer is asked for less often, so that open consoles take little from scoring.
const REST_PER_SECOND_OF_WORK = 10;
const LONGEST_REST_SECONDS = 60;

export class Poll {
  data = null;
  error = null;
  loadedAt = null;
  #turn = 0;
  #timer;
  #due = false;

  /** With no `seconds`, it loads only when asked. */
  constructor(load, seconds, onChange) {
    Object.assign(this, { load, seconds, onChange });
  }

  async refresh() {
    this.stop();
    const [turn, began] = [this.#turn, performance.now()];
    let outcome;
    try {
      outcome = { data: await this.load(), error: null, loadedAt: Date.now() / 1000 };
    } catch (error) {
      outcome = { error };
    }
    // A later request has been made, and its answer is the one that counts.
    if (turn !== this.#turn) return;
    Object.assign(this, outcome);
    if (this.seconds) {
      const work = this.error ? 0 : (performance.now() - began) / 1000;
      const rest = Math.min(work * REST_PER_SECOND_OF_WORK, LONGEST_REST_SECONDS);
      this.#timer = setTimeout(() => this.#tick(), Math.max(this.seconds, rest) * 1000);
    }
    this.onChange();
  }

  #tick() {
    this.#due = true;
    this.wake();
  }

  /** Make up for a turn that was missed while the tab was hidden. */
  wake() {
    if (this.#due && !document.hidden) this.refresh();
  }

  stop() {
    clearTimeout(this.#timer);
    this.#due = false;
    this.#turn += 1;
  }
}
