/** The id of a job that a job scheduler has made ends with its tick. */
export function tickOf({ id }: { id?: string }): number {
  return Number(id!.split(':').at(-1));
}
