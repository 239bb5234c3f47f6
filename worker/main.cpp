#include "worker/train/worker_main.hpp"

int main(int argc, char** argv) { lockstep::worker_main({argv + 1, argv + argc}); }
