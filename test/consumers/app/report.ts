/** Read by `AppProcess`. */
export function report(type: string, fields: object = {}): void {
  console.log(`event ${JSON.stringify({ type, pid: process.pid, ...fields })}`);
}
