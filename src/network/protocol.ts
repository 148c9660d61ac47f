// The calls between the daemon and a user's relay process.
export {};
