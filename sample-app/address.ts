export const PORT = Number(process.env.PORT ?? 8080);
export const HOST = process.env.HOST ?? '127.0.0.1';
export const REPLICA_ID = process.env.REPLICA_ID ?? `replica-${PORT}`;
