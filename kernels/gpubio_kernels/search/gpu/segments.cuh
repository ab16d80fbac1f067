// A segment is one domain of one sample: its first and last residue and node, and the sample.
enum { FROM, TO, NODE_FROM, NODE_TO, SAMPLE, SEGMENT };
#define SAMPLES 200
