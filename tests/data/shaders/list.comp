#version 450
#extension GL_EXT_buffer_reference : require
layout(buffer_reference) buffer Node;
layout(buffer_reference) buffer Owner { Node first; float scale; };
layout(buffer_reference) buffer Node { Node next; Owner owner; float weight; };
layout(push_constant) uniform Start { Node head; uint hops; };
layout(binding = 0) buffer Result { float total[]; };

void main() {
    Node node = head;
    float sum = 0.0;
    for (uint hop = 0u; hop < (hops & 3u); hop++) {
        sum += node.weight * node.owner.scale;
        node = sum > 1.0 ? node.next : node.owner.first;
    }
    total[gl_GlobalInvocationID.x] = sum;
}
