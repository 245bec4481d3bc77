# synthetic
ART:
    version: '0.4'
    tables:
      - name: system.mac[1..64]
        area: 420.0
      - name: system.psum_spad[1..64]
        area: 130.0
      - name: system.weights_spad[1..64]
        area: 1450.0
      - name: system.ifmap_spad[1..64]
        area: 75.0
      - name: system.shared_glb[1..1]
        area: 435200.0
      - name: system.DRAM[1..1]
        area: 0.0
