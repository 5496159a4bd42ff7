/** The part of Nest's `Logger` that the protocol uses. */
export interface Log {
  debug(message: string): void;
  log(message: string): void;
  warn(message: string): void;
  error(message: string | Error): void;
}

export const LOG_CONTEXT = 'ZkLeader';

/** Passes a message on unless it is the same as the one before. */
export function onceInARow(report: (message: string) => void): (message: string) => void {
  let last: string | undefined;
  return (message) => {
    if (message !== last) report(message);
    last = message;
  };
}
