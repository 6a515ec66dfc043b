// RUN: DIAGNOSE | filecheck %s

// CHECK: there is no instruction "pdot"
func.func @f(%sums: vector<4xi32>, %x: vector<4xi8>, %w: vector<16xi8>) {
  %new = tir.dot %sums, %x, %w instruction "pdot" width 4 : vector<4xi32>
  func.return
}

// -----

// CHECK: sdot has no width of 8 lanes
func.func @f(%sums: vector<8xi32>, %x: vector<4xi8>, %w: vector<32xi8>) {
  %new = tir.dot %sums, %x, %w instruction "sdot" width 8 : vector<8xi32>
  func.return
}

// -----

// CHECK: its lanes must be 4 times a power of two
func.func @f(%sums: vector<12xi32>, %x: vector<4xi8>, %w: vector<48xi8>) {
  %new = tir.dot %sums, %x, %w instruction "sdot" width 4 : vector<12xi32>
  func.return
}

// -----

// CHECK: takes vector<8xi32>, vector<2xi16>, vector<16xi16>, and gives vector<8xi32>
func.func @f(%sums: vector<8xi32>, %x: vector<4xi8>, %w: vector<32xi8>) {
  %new = tir.dot %sums, %x, %w instruction "pmaddwd" width 8 : vector<8xi32>
  func.return
}
