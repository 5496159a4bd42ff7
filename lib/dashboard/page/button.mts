import { type Child, h } from './dom.mjs';
import type { Intent } from './state.mjs';

interface ButtonOptions {
  readonly label?: string;
  readonly class?: string;
  readonly disabled?: boolean;
  readonly pressed?: boolean;
  readonly expanded?: boolean;
}

/**
 * The button carries its intent in an attribute and has no listener, so that it can be patched like
 * any other element.
 */
export function button(intent: Intent, options: ButtonOptions, ...children: Child[]): HTMLElement {
  const attributes = {
    type: 'button',
    class: options.class,
    'data-intent': JSON.stringify(intent),
    'aria-label': options.label,
    // Not `disabled`, which would drop the focus.
    'aria-disabled': options.disabled === true && 'true',
    'aria-pressed': options.pressed?.toString(),
    'aria-expanded': options.expanded?.toString(),
  };
  return h('button', attributes, ...children);
}

export function intentOf({ target }: Event): Intent | undefined {
  const element = (target as Element).closest<HTMLElement>('[data-intent]:not([aria-disabled])');
  return element ? (JSON.parse(element.dataset.intent!) as Intent) : undefined;
}
