// Copies or fills a range of bytes, in blocks of 16. It needs no optional feature.
// The blocks at the ends are read and written whole: no other thunk of the level may touch them.
#version 460
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_buffer_reference_uvec2 : require

layout(local_size_x = 64) in;
layout(buffer_reference, buffer_reference_align = 16) buffer Blocks { uvec4 at[]; };
layout(buffer_reference, buffer_reference_align = 8) readonly buffer Row {
    uvec2 destination; // The first block.
    uvec2 source;      // The first block, or the pattern.
    uint blocks;       // How many the destination touches.
    uint span;         // Blocks for each workgroup.
    uint head;         // The first byte in the first block.
    uint tail;         // One past the last byte in the last block.
    uint skew;         // The first byte in the source's first block.
    uint is_fill;
};
layout(push_constant) uniform Arguments { Row row; };

// Only whole workgroups make addresses, and invocations index from there. Lavapipe with 16 lanes crashes otherwise.
Blocks from_block(uvec2 first, int index) {
    uint carry;
    uint low = uaddCarry(first.x, index << 4, carry);
    return Blocks(uvec2(low, first.y + (index >> 28) + carry));
}

void main() {
    uint blocks = row.blocks, head = row.head, tail = row.tail, skew = row.skew;
    bool is_fill = row.is_fill != 0;

    uint start = gl_WorkGroupID.x * row.span, end = min(start + row.span, blocks);
    Blocks destination = from_block(row.destination, int(start));
    Blocks source = from_block(row.source, int(start) - int(skew < head));
    uvec4 pattern = row.source.xyxy;
    for (uint own = gl_LocalInvocationID.x, i = start + own; i < end; own += gl_WorkGroupSize.x, i = start + own) {
        uvec4 words = pattern;
        if (!is_fill) {
            if (skew == head) {
                words = source.at[own];
            } else {
                // The bytes straddle two blocks, of which the ends need only one.
                uint shift = (skew - head) & 15;
                uvec4 a = uvec4(0), b = uvec4(0);
                if (i > 0 || skew > head) a = source.at[own];
                if (i + 1 < blocks || tail + shift > 16) b = source.at[own + 1];
                if ((shift & 8) != 0) { a = uvec4(a.zw, b.xy); b = b.zwzw; }
                if ((shift & 4) != 0) { a = uvec4(a.yzw, b.x); b = b.yzww; }
                uint bits = (shift & 3) * 8;
                words = a >> bits | uvec4(a.yzw, b.x) << 1 << 31 - bits;
            }
        }
        int from = i == 0 ? int(head) : 0, to = i + 1 == blocks ? int(tail) : 16;
        if (to - from < 16) {
            // Shifting in two halves gives zero for a whole word, which one shift by 32 would not.
            ivec4 skipped = 4 * clamp(from - ivec4(0, 4, 8, 12), 0, 4), kept = 4 * clamp(to - ivec4(0, 4, 8, 12), 0, 4);
            uvec4 mask = uvec4(~0u) << skipped << skipped & ~(uvec4(~0u) << kept << kept);
            words = words & mask | destination.at[own] & ~mask;
        }
        destination.at[own] = words;
    }
}
