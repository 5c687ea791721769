// Every type and op, over the shapes that a reduction can have.
#include "kernels/host/reduce.hpp"

#include <set>

#include "harness.hpp"
#include "kernels/host/cache_line.hpp"
#include "support/catch.hpp"

namespace ringlet::test {
namespace {

Case random_case(DataType type, ReduceOp op, size_t sources, size_t count,
                 std::mt19937_64& random) {
  Case test{.type = type, .op = op, .divisor = static_cast<uint32_t>(sources)};
  // Among many sources, extremes would turn nearly every result into NaN.
  for (size_t i = 0; i < sources; ++i) {
    test.inputs.push_back({random_elements(type, count, random, sources <= 8)});
  }
  return test;
}

// Often what real buffers have, otherwise anything.
size_t random_misalignment(std::mt19937_64& random) {
  const uint64_t kind = random() % 3;
  if (kind == 0) return 0;
  return kind == 1 ? random() % 4 * 16 : random() % kLineBytes;
}

void scatter(Case& test, std::mt19937_64& random) {
  for (Input& input : test.inputs) input.misalignment = random_misalignment(random);
  test.outputs.resize(1 + random() % 4);
  for (Output& output : test.outputs) {
    output = {.streaming = random() % 2 == 0, .misalignment = random_misalignment(random)};
  }
  if (random() % 2 == 0) {
    Output& output = test.outputs[random() % test.outputs.size()];
    output.in_place_of = random() % test.inputs.size();
  }
}

}  // namespace

TEST_CASE("each target has kernels of its own") {
  std::set<ReduceKernel> kernels;
  for_each_target([&] {
    CHECK(kernels.insert(find_reduce_kernel(DataType::kFloat32, ReduceOp::kSum)).second);
  });
}

TEST_CASE("an empty reduction needs no memory") {
  const Source source;
  const Destination destination;
  for_each_target([&] {
    for_each_reduction([&](DataType type, ReduceOp op) {
      REQUIRE_NOTHROW(find_reduce_kernel(type, op)({{&source, 1}, {&destination, 1}, 0}));
    });
  });
}

TEST_CASE("any number of sources reduces in the canonical order") {
  std::mt19937_64 random(2);
  for_each_reduction([&](DataType type, ReduceOp op) {
    for (size_t sources = 1; sources <= 33; ++sources) {
      check(random_case(type, op, sources, 6 * kLineBytes / info(type).size - 1, random));
    }
  });
}

TEST_CASE("so do the most sources that there can be") {
  std::mt19937_64 random(3);
  check(random_case(DataType::kFloat32, ReduceOp::kSum, RINGLET_MAX_RANKS - 1, 17, random));
  check(random_case(DataType::kInt64, ReduceOp::kAvg, RINGLET_MAX_RANKS, 3, random));
}

TEST_CASE("every short count is reduced to its end and no further") {
  std::mt19937_64 random(4);
  for_each_reduction([&](DataType type, ReduceOp op) {
    for (size_t count = 1; count * info(type).size <= kLineBytes + 16; ++count) {
      Case test = random_case(type, op, 2, count, random);
      scatter(test, random);
      check(test);
    }
  });
}

TEST_CASE("operands may be misaligned, in place and streaming") {
  std::mt19937_64 random(5);
  for_each_reduction([&](DataType type, ReduceOp op) {
    for (size_t round = 0; round < 20; ++round) {
      const size_t sources = round % 2 == 0 ? 2 : 1 + random() % 6;
      Case test = random_case(type, op, sources, (800 + random() % 800) / info(type).size, random);
      scatter(test, random);
      check(test);
    }
  });
}

TEST_CASE("wide operands hold accumulators") {
  std::mt19937_64 random(6);
  for_each_reduction([&](DataType type, ReduceOp op) {
    for (size_t round = 0; round < 6; ++round) {
      const size_t count = 1 + random() % 300;
      Case partial = random_case(type, op, 3, count, random);
      partial.outputs = {{.wide = true}};
      partial.divisor = 1;

      Case test = random_case(type, op, 1 + round, count, random);
      test.inputs[random() % test.inputs.size()] = {.values = check(partial), .wide = true};
      test.divisor += 2;
      scatter(test, random);
      for (Output& output : test.outputs) output.wide = random() % 2 == 0;
      check(test);
    }
  });
}

TEST_CASE("a wide partial result loses nothing") {
  std::mt19937_64 random(7);
  for_each_reduction([&](DataType type, ReduceOp op) {
    const Case whole = random_case(type, op, 5, 100, random);
    const Case first{type, op, {whole.inputs.begin(), whole.inputs.end() - 1}, {{.wide = true}}};
    const Input partial{.values = check(first), .wide = true};
    const bool same = check({type, op, {partial, whole.inputs.back()}, {{}}, 5}) == check(whole);
    CHECK(same);
  });
}

}  // namespace ringlet::test
