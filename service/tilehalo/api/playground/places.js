// The places that the viewer returns to, found from the poses that the page has seen.

import { between, distanceDeg } from "./sphere.js";

const REST_DEG = 10; // a view that stays within this...
const REST_S = 0.7; // ...for this long is a visit
const PLACE_DEG = 25; // visits this near each other are to one place
const MAX_SHOWN = 6;

export class Places {
  #places = []; // {view, visits}; they lie apart, so the sphere has room for only some dozens
  #rest = null; // {view, timeS} of where the view last came to
  #current = null;

  see(view, timeS) {
    if (!this.#rest || distanceDeg(view, this.#rest.view) > REST_DEG) this.#rest = { view, timeS };
    if (this.#current && distanceDeg(view, this.#current.view) > 2 * PLACE_DEG) this.#current = null;
    if (timeS - this.#rest.timeS < REST_S) return;
    const near = (place) => place && distanceDeg(view, place.view) < PLACE_DEG;
    if (near(this.#current)) return;
    let place = this.#places.find(near);
    if (!place) this.#places.push((place = { view, visits: 0 }));
    place.visits += 1;
    place.view = between(place.view, view, 1 / place.visits);
    this.#current = place;
  }

  /** The most visited first. */
  get returnedTo() {
    const places = this.#places.filter(({ visits }) => visits > 1);
    return places.sort((a, b) => b.visits - a.visits).slice(0, MAX_SHOWN);
  }
}
