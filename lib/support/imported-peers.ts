/**
 * Nest's packages, as an ES entry point has imported them. The build makes each `require` of a Nest
 * package look here first, since Nest 12 is made of ES modules, which Jest cannot `require`.
 */
export const IMPORTED: Record<string, unknown> = {};
