// @target sm_80
#define FORMAT F32
#include "product.cuh"
