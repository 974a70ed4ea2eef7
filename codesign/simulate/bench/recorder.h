// What the status register said, cycle by cycle, boiled down to three logs.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

struct Status {
    uint32_t bits;

    static constexpr unsigned CAUSES = 8;
    unsigned cause() const { return bits % CAUSES; }
    bool moving() const { return bits >> 3 & 1; }
    bool running() const { return bits >> 4 & 1; }
    bool in_phase() const { return bits >> 5 & 1; }
    unsigned busy_processes() const { return bits >> 6; }
};

class Recorder {
public:
    // A row of the first two is the cycles of each cause, then bytes read and written. A row of
    // the third is a cycle, and the processes that are busy from then on.
    enum Log { PHASES, WINDOWS, CHANGES, LOGS };
    std::vector<uint64_t> logs[LOGS];

    explicit Recorder(bool timeline = false) : timeline_(timeline) {}

    void note(Status status, uint64_t read_bytes, uint64_t written_bytes) {
        const bool ends_run = last_.running() && !status.running();
        const bool starts_phase = status.in_phase() && !last_.in_phase();
        if (ends_run || (starts_phase && phase_begun_)) {
            if (phase_begun_) close(PHASES);
            phase_begun_ = false;
        }
        phase_begun_ |= starts_phase;

        if (timeline_ && status.busy_processes() != last_.busy_processes())
            logs[CHANGES].insert(logs[CHANGES].end(), {cycle_, status.busy_processes()});
        last_ = status;
        if (timeline_ && ends_run) close(WINDOWS);
        if (!status.running()) return;

        for (Row &row : open_) {
            row[status.cause()]++;
            row[Status::CAUSES] += read_bytes;
            row[Status::CAUSES + 1] += written_bytes;
        }
        cycle_++;
        if (timeline_ && cycle_ % WINDOW_CYCLES == 0) close(WINDOWS);
    }

private:
    using Row = std::array<uint64_t, Status::CAUSES + 2>;

    void close(Log log) {
        logs[log].insert(logs[log].end(), open_[log].begin(), open_[log].end());
        open_[log] = {};
    }

    static constexpr unsigned WINDOW_CYCLES = 64;

    bool timeline_;  // without it, only the phases are kept
    uint64_t cycle_ = 0;
    Row open_[2] = {};
    Status last_ = {0};
    bool phase_begun_ = false;
};
