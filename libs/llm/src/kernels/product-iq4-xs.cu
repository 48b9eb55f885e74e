// @target sm_80
#define FORMAT IQ4_XS
#include "product.cuh"
