/** While someone works down the list of jobs, nothing in it or above it changes its height. */
import { byId } from './dom.mjs';

const IDLE_MS = 15_000;

/** Calls back when a hold begins or ends. Gives the function that ends it. */
export function holdWhileInUse(onChange: (isHeld: boolean) => void): () => void {
  const list = byId('jobs');
  const cards = [...byId('content').children] as HTMLElement[];
  const above = cards.slice(0, cards.indexOf(list.closest('section')!));
  let timer: number | undefined;

  const release = (): void => {
    if (timer === undefined) return;
    clearTimeout(timer);
    timer = undefined;
    for (const card of above) card.style.height = '';
    onChange(false);
  };
  const hold = (): void => {
    const isNew = timer === undefined;
    clearTimeout(timer);
    timer = window.setTimeout(release, IDLE_MS);
    if (!isNew) return;
    const heights = above.map((card) => card.getBoundingClientRect().height);
    for (const [index, card] of above.entries()) card.style.height = `${heights[index]}px`;
    onChange(true);
  };
  list.addEventListener('pointermove', hold);
  list.addEventListener('pointerdown', hold);
  // Not `pointerleave`: a finger leaves after each tap, and a pointer for each question.
  for (const card of above) {
    card.addEventListener('pointerenter', ({ pointerType }) => {
      if (pointerType === 'mouse') release();
    });
  }
  return release;
}
