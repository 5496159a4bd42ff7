/** Schedules that are dense enough for a short history, each with its ticks worked out by hand. */
const second = (ms) => Math.floor(ms / 1000) % 60;

const SCHEDULES = [
  { time: '* * * * * *', zone: 'UTC', has: () => true },
  { time: '*/2 * * * * *', zone: 'Asia/Kathmandu', has: (ms) => second(ms) % 2 === 0 },
  { time: '1-59/3 * * * * *', zone: 'America/New_York', has: (ms) => second(ms) % 3 === 1 },
  { time: 'every 2000 ms', zone: 'UTC', has: (ms) => ms % 2000 === 0 },
  {
    time: '0,1,4-7,9,12-59 * * * * *',
    zone: 'UTC+5:30',
    has: (ms) => ![2, 3, 8, 10, 11].includes(second(ms)),
  },
];

/** Half of all jobs tick each second, which makes for the most races. */
export function scheduleOf({ noise }, jobIndex: number) {
  return SCHEDULES[Math.max(((noise + jobIndex) % 8) - 3, 0)];
}

/** Whether the job is a stored schedule, and not declared. */
export function isStored({ noise }, jobIndex: number): boolean {
  return (noise + jobIndex) % 3 === 0;
}
