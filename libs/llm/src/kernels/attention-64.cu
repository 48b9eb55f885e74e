// @target sm_80
#define HEAD 64
#include "attention.cuh"
