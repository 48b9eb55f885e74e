// @target sm_80
#define FORMAT IQ4_NL
#include "product.cuh"
