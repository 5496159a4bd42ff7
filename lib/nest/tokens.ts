export const OPTIONS = Symbol('ZkLeaderModule options');
export const SETTINGS = Symbol('ZkLeaderModule settings');
/**
 * The testing module provides this token. Its value replaces the app's options, the time of the
 * jobs and the network.
 */
export const OVERRIDE = Symbol('ZkLeaderModule override');
