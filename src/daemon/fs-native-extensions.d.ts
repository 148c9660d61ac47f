declare module "fs-native-extensions" {
  export function waitForLock(descriptor: number): Promise<void>;
}
