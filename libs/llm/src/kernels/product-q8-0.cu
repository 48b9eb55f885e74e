// @target sm_80
#define FORMAT Q8_0
#include "product.cuh"
