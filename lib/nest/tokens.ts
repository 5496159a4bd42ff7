export const OPTIONS = Symbol('ZkLeaderModule options');
export const SETTINGS = Symbol('ZkLeaderModule settings');
/** Provided by the testing module. It takes the place of the options and of the keeper. */
export const OVERRIDE = Symbol('ZkLeaderModule override');
