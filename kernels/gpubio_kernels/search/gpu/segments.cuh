// A segment is one domain of one sample: its first and last residue and node, the sample, and its cluster.
enum { FROM, TO, NODE_FROM, NODE_TO, SAMPLE, CLUSTER, SEGMENT };
#define SAMPLES 200
