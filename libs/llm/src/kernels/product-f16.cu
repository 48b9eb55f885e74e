// @target sm_80
#define FORMAT F16
#include "product.cuh"
