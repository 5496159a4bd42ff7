/** While someone works down the list of jobs, its rows keep their place on the screen. */
import { byId } from './dom.mjs';

const IDLE_MS = 15_000;

export class Hold {
  private readonly list = byId('jobs');
  private readonly above: HTMLElement[];
  private timer: number | undefined;

  /** `onChange` is called when a hold begins or ends. */
  constructor(private readonly onChange: (isHeld: boolean) => void) {
    const cards = [...byId('content').children] as HTMLElement[];
    this.above = cards.slice(0, cards.indexOf(this.list.closest('section')!));
    this.list.addEventListener('pointermove', () => this.begin());
    this.list.addEventListener('pointerdown', () => this.begin());
    // The list's `pointerleave` cannot end the hold: a finger leaves the list after each tap, and a
    // mouse leaves it to answer each question.
    for (const card of this.above) {
      card.addEventListener('pointerenter', ({ pointerType }) => {
        if (pointerType === 'mouse') this.release();
      });
    }
  }

  /** The cards above the list may grow, to show new trouble. The page then scrolls by as much. */
  keepingPlace(draw: () => void): void {
    if (this.timer === undefined) return draw();
    const before = this.list.getBoundingClientRect().top;
    draw();
    this.keepHeights();
    const shift = this.list.getBoundingClientRect().top - before;
    if (Math.abs(shift) < 1) return;
    // A page that is shorter than the window could not scroll.
    document.body.style.minHeight = `${window.scrollY + shift + window.innerHeight}px`;
    window.scrollBy(0, shift);
  }

  release(): void {
    if (this.timer === undefined) return;
    clearTimeout(this.timer);
    this.timer = undefined;
    for (const element of [...this.above, document.body]) element.style.minHeight = '';
    this.onChange(false);
  }

  private begin(): void {
    const isNew = this.timer === undefined;
    clearTimeout(this.timer);
    this.timer = window.setTimeout(() => this.release(), IDLE_MS);
    if (isNew) this.onChange(true);
  }

  private keepHeights(): void {
    const heights = this.above.map((card) => card.getBoundingClientRect().height);
    for (const [index, card] of this.above.entries()) card.style.minHeight = `${heights[index]}px`;
  }
}
