// When one AXI channel holds back: at random, in spells from one cycle to hundreds.
#pragma once

#include <cstdint>
#include <random>

class Stalls {
public:
    Stalls() = default;  // never holds back

    // Each channel has its own temper, so that some seeds starve one queue and flood another.
    explicit Stalls(std::mt19937 &seeds)
        : random_(seeds()), spell_bits_{1 + unsigned(seeds() % 9), 1 + unsigned(seeds() % 9)} {}

    bool next_cycle() {
        if (spell_bits_[0] && --cycles_left_ == 0) {
            holding_ = !holding_;
            const unsigned bits = random_() % spell_bits_[holding_];
            cycles_left_ = 1 + random_() % (2u << bits);
        }
        return holding_;
    }

private:
    std::minstd_rand random_;
    unsigned spell_bits_[2] = {0, 0};  // when passing, and when holding
    unsigned cycles_left_ = 1;
    bool holding_ = false;
};
