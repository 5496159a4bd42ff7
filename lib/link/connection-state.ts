/** `suspended`: the session may still be alive. `lost`: it has expired, or has had time to. */
export type ConnectionState = 'connecting' | 'connected' | 'suspended' | 'lost';
