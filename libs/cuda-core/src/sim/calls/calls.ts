import type { Status } from '../../driver/abi';
import type { DriverFunctionName, DriverFunctions } from '../../driver/generated/functions';

/** Some of the driver's functions. One that returns nothing has succeeded; a `Refusal` fails it. */
export type Calls = {
  [Name in DriverFunctionName]?: (...args: Parameters<DriverFunctions[Name]>) => Status | void;
};
