#version 450
// Subgroup operations, in a workgroup that does not fill its last thread and under divergence.
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_ballot : require
#extension GL_KHR_shader_subgroup_clustered : require
#extension GL_KHR_shader_subgroup_quad : require
#extension GL_KHR_shader_subgroup_shuffle : require
#extension GL_KHR_shader_subgroup_shuffle_relative : require
#extension GL_KHR_shader_subgroup_vote : require
layout(local_size_x = 6, local_size_y = 3, local_size_z = 2) in;
layout(binding = 0) buffer Words { uvec4 words[]; };
layout(binding = 1) buffer Results { uvec4 results[][8]; };
layout(binding = 2) buffer Floats { vec4 floats[]; };

void main() {
  uint i = 36 * gl_WorkGroupID.x + gl_LocalInvocationIndex, lane = gl_SubgroupInvocationID;
  uvec4 u = words[i];
  int s = int(u.x) - 2;
  float f = floor(floats[i].x * 8.0);
  results[i][0] = uvec4(gl_LocalInvocationID, gl_SubgroupID + 16 * gl_NumSubgroups + 256 * gl_SubgroupSize);
  results[i][1] = uvec4(subgroupAdd(u.x), subgroupInclusiveAdd(u.y), subgroupExclusiveAdd(u.z), subgroupMin(s));
  results[i][2] = uvec4(subgroupShuffle(u.x, u.y & 3), subgroupShuffleXor(u.y, 3), subgroupQuadSwapDiagonal(u.z),
    subgroupQuadBroadcast(u.w, 2) + subgroupQuadSwapHorizontal(u.x) * 8 + subgroupQuadSwapVertical(u.y) * 64);
  uint up = subgroupShuffleUp(u.x, 1), down = subgroupShuffleDown(u.y, 2);
  results[i][3] = uvec4(lane > 0 ? up : 0, lane < 2 ? down : 0, subgroupBroadcast(u.z, 1), subgroupClusteredAdd(u.w, 4));
  if (u.x != 2) {
    uvec4 ballot = subgroupBallot(u.y > 1);
    results[i][4] = uvec4(ballot.x, subgroupBallotBitCount(ballot), subgroupBallotExclusiveBitCount(ballot), subgroupBroadcastFirst(i));
    results[i][5] = uvec4(subgroupAll(u.z > 0), subgroupAny(u.z > 3), subgroupAllEqual(u.w / 4), subgroupElect());
    results[i][6] = uvec4(subgroupExclusiveMax(s), subgroupInclusiveXor(u.y), subgroupAnd(u.z | 1), subgroupClusteredMax(u.w, 2));
    floats[i] = vec4(subgroupAdd(f), subgroupInclusiveMin(f), subgroupExclusiveAdd(f), subgroupMax(f) + subgroupMul(sign(f - 0.5)));
  }
  for (uint trip = 0; trip < u.w % 4; trip++) {
    results[i][7] += uvec4(subgroupOr(1u << lane), subgroupInverseBallot(uvec4(0x5a5a)), subgroupOr(u.x > trip), gl_SubgroupLtMask.x);
  }
}
