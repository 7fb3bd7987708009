# Gowalla's venue categories in nine themes (model-labelled, from the names alone). The rest are pooled as `other`.
visits: {max_categories: 10}
categories:
  map:
    work: [Corporate Office, Bank & Financial, Skyscraper, Technology, Warehouse & Industrial, Courthouse, Government,
      City Hall, Administration, Convention Center, Conference, Lab]
    home: [Apartment, Condo, Victorian, Duplex, Craftsman, Home]
    food: [Asian, American, Mexican, Italian, Other - Food, Sushi, Pizza, Sandwich Shop, Breakfast, French, Seafood,
      Burgers, Diner, Indian, Mediterranean, South American / Latin, Steakhouse, Fine Dining, Vegetarian / Vegan,
      Hot Dogs & Sausages, Asian Food, Soul Food, Other - Street Fare, Tacos, McDonald's, Chipotle, Thai, African, BBQ,
      Food & Foodies, In-N-Out Burger, Coffee Shop, Starbucks, Bakery, Peet's Coffee, Dessert, Frozen Yogurt, Ice Cream,
      Tea Room, Ben & Jerry's, Coffee Bean and Tea Leaf, Doughnuts]
    nightlife: [Dive Bar, Pub, Ultra-lounge, Saloon, Other - Nightlife, Dancefloor, Wine Bar, Sports Bar, Live Music, Bar,
      Karaoke, Brewery / Microbrewery]
    shopping: [Grocery, Other - Shopping, Apparel, Walgreens, Bookstore, Shoes, Toys & Games, Men's Apparel, Mall,
      Women's Apparel, Trader Joe's, Farmers Market, Furniture, Department Store, Discount Store, Whole Foods,
      Accessories, Tobacco & Cigars, Hardware Store, Wine & Spirits, Pet Store, Apple Store, Nordstrom, Banana Republic,
      Thrift Store, Urban Outfitters, Best Buy, Gap, Bike Shop, Paper Goods, H&M, Chocolate, Flower Shop, Antiques,
      Victoria's Secret, American Apparel, Old Navy, Nike, Record Store, Costco, REI]
    hotels: [Modern Hotel, Luxury Hotel, Antique Hotel, Other - Travel & Lodging, Pan Pacific, InterContinental Hotel,
      Motel, Hostel, Resort, Four Seasons, Bed & Breakfast]
    sights: [Other - Architecture, Historic Landmark, Sculpture, Other - Entertainment, Theatre, Monument, Fountain, Bridge,
      Other - Art & Culture, Modern Art Museum, Cineplex, Gallery, Historic Church, Castle, History Museum,
      Performing Arts, Science Museum, Traditional Art Museum, Asian Art Museum, Lighthouse, Concert, Arts, AMC Theatre,
      Aquarium, Zoo, Other - Zoo, Tower, Stadium]
    parks: [City Park, Plaza / Square, National Park, Beach, Scenic Lookout, Garden, Playground, Pavilion, Other - Parks,
      Dog Park, Nature Preserve, Golf Course, Lake & Pond, Regional / State Park]
    transit: [Light Rail, Subway, Bus Station, Ferry, Train Station]
