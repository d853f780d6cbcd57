#include "fake_cuda/fake_cuda.h"
