// RUN: ROUNDTRIP

// CHECK: tir.dot %sums, %x, %w instruction "sdot" width 4 : vector<16xi32>
func.func @f(%sums: vector<16xi32>, %x: vector<4xi8>, %w: vector<64xi8>) {
  %new = tir.dot %sums, %x, %w instruction "sdot" width 4 : vector<16xi32>
  func.return
}
