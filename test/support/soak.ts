/** `npm run soak` runs each test file that calls this, with the full size. `npm test` checks the same with the small one. */
export const soakSize = (small, full) => (process.env.PTYGATE_SOAK ? full : small);
