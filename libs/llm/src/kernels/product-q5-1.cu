// @target sm_80
#define FORMAT Q5_1
#include "product.cuh"
